"""SmolVLM2's language model, with LoRA adapters. It reads a video's pictures and the prompt once for all its captions.

The layers are transformers'. Only the attention between them is ours, so that captions can share what came before.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

from reelcap.models.captioner import Captioner, Memory, Words
from reelcap.models.configs import Blueprint
from reelcap.models.sentences import first_sentence, whole_sentences
from reelcap.models.smolvlm.config import SmolVlmConfig
from reelcap.models.smolvlm.tokenizer import SmolVlmTokenizer
from reelcap.models.smolvlm.weights import load_language_model

ADAPTED = ["q_proj", "k_proj", "v_proj", "o_proj"]
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""Attention, given a layer's number and its queries, keys and values, each (videos, heads, positions, head width)."""


class SmolVlm(Captioner):
    """SmolVLM2's language model as a captioner.

    The memory is each layer's keys and values for the pictures and the prompt, but for the prompt's last token.
    That token takes the place of the start mark, since its output is the first word's logits.
    """

    prompt: Tensor
    most_videos = 16
    videos_together = 8
    takes_bf16_weights = True

    def __init__(self, config: SmolVlmConfig, blueprint: Blueprint) -> None:
        assert blueprint.pretrained
        body, head = load_language_model(blueprint.pretrained)
        super().__init__(blueprint, head.in_features)
        self.body = body
        self.head = head
        self.one_sentence = config.one_sentence
        parts = SmolVlmTokenizer(blueprint.pretrained).conversation(config.prompt, blueprint.sizes.steps)
        self.last_of_prompt = parts[-1].pop()
        self.part_lengths = [len(part) for part in parts]
        self.register_buffer("prompt", torch.tensor([id_ for part in parts for id_ in part]), persistent=False)
        if config.rank:
            from peft import LoraConfig, inject_adapter_in_model

            alpha = config.rank * config.scale
            lora = LoraConfig(r=config.rank, lora_alpha=alpha, lora_dropout=config.dropout, target_modules=ADAPTED)
            inject_adapter_in_model(lora, body)

    def encode(self, streams: Sequence[Tensor], categories: Tensor | None = None) -> Memory:
        pictures = self._tokens(streams).flatten(1, 2) + self.inputs.category(categories)
        texts = self.body.embed_tokens(self.prompt).expand(len(pictures), -1, -1).split(self.part_lengths, dim=1)
        pairs = zip(texts, pictures.chunk(len(texts) - 1, dim=1), strict=False)
        hidden = torch.cat([*(part for pair in pairs for part in pair), texts[-1]], dim=1)
        memory: Memory = []

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            memory.extend([keys, values])
            return scaled_dot_product_attention(queries, keys, values, is_causal=True, enable_gqa=True)

        self._read(hidden, torch.arange(hidden.shape[1], device=self.device)[None], attend)
        return memory

    def forward(self, memory: Memory, words: Words) -> Tensor:
        """The logits that follow each word, by teacher forcing.

        A video's captions lie end to end in one row, each with the positions that it would have alone.
        """
        real = words.real.flatten(1)
        length = words.ids.shape[-1]
        prompt_length = memory[0].shape[2]
        counts = real.sum(dim=1)
        order = (~real).int().argsort(dim=1, stable=True)[:, : int(counts.max())]  # the words first, then padding
        caption = order // length
        place = order % length
        earlier_in_caption = (caption[:, :, None] == caption[:, None]) & (place[:, :, None] >= place[:, None])
        visible = words.to_device(
            torch.cat([earlier_in_caption.new_ones(*order.shape, prompt_length), earlier_in_caption], dim=-1)[:, None]
        )

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            keys = torch.cat([memory[2 * layer], keys], dim=2)
            values = torch.cat([memory[2 * layer + 1], values], dim=2)
            return scaled_dot_product_attention(queries, keys, values, visible, enable_gqa=True)

        ids = words.ids.flatten(1).gather(1, words.to_device(order))
        ids = ids.masked_fill(words.to_device(place == 0), self.last_of_prompt)
        hidden = self._read(self.body.embed_tokens(ids), words.to_device(prompt_length + place), attend)
        kept = (torch.arange(order.shape[1]) < counts[:, None]).flatten().nonzero()[:, 0]
        return self.head(hidden.flatten(0, 1).index_select(0, words.to_device(kept)))

    def next_word(self, memory: Memory, state: list[Tensor] | None, words: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Read one word of each caption, and give the next one's logits and the new state.

        The state is each layer's keys and values for the words so far, (videos, captions, heads, words, width).
        """
        new_state: list[Tensor] = []

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            for number, new in enumerate((keys, values), start=2 * layer):
                new = new.transpose(1, 2)[..., None, :]
                new_state.append(torch.cat([state[number], new], dim=3) if state else new)
            return _attend_to_both(queries, *memory[2 * layer : 2 * layer + 2], *new_state[-2:])

        prompt_length = memory[0].shape[2]
        words_so_far = state[0].shape[3] if state else 0
        position = torch.full((1, 1), prompt_length + words_so_far, device=self.device)
        ids = words if state else torch.full_like(words, self.last_of_prompt)
        return self.head(self._read(self.body.embed_tokens(ids), position, attend)), new_state

    def finish(self, text: str, at_limit: bool) -> tuple[str, bool]:
        if self.one_sentence:
            sentence = first_sentence(text, at_limit)
            return sentence, at_limit or len(sentence) < len(text)
        if at_limit:
            text = whole_sentences(text)
        return text, at_limit

    def summary(self, streams: Sequence[Tensor]) -> Tensor:
        return self._tokens(streams).mean(dim=(1, 2))

    def _tokens(self, streams: Sequence[Tensor]) -> Tensor:
        """Each picture's features as the language model's tokens: (videos, steps, tokens, width)."""
        return self.inputs(streams).unflatten(-1, (-1, self.head.in_features))

    def _read(self, hidden: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """Run embedded tokens at these positions through all layers, with `attend` as each layer's attention."""
        dtype = self.head.weight.dtype  # inputs are cast to it once, where autocast would do it for each product
        rotations = self.body.rotary_emb(hidden, positions)
        for number, layer in enumerate(self.body.layers):
            attention = layer.self_attn
            normed = layer.input_layernorm(hidden).to(dtype)
            queries, keys, values = (
                project(normed).unflatten(-1, (-1, attention.head_dim)).transpose(1, 2)
                for project in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            attended = attend(number, *apply_rotary_pos_emb(queries, keys, *rotations), values)  # type: ignore[call-arg]
            hidden = hidden + attention.o_proj(attended.transpose(1, 2).flatten(2))
            hidden = hidden + layer.mlp(layer.post_attention_layernorm(hidden).to(dtype))
        return self.body.norm(hidden)


def _attend_to_both(queries: Tensor, keys: Tensor, values: Tensor, own_keys: Tensor, own_values: Tensor) -> Tensor:
    """Each caption's one query attends to its video's keys and its own, with no copy of the video's for each.

    The axes are v: video, h: head of the keys, g: query head within it, c: caption, p: position, d: width.
    """
    queries = queries.unflatten(1, (keys.shape[1], -1)) * queries.shape[-1] ** -0.5
    scores = [torch.einsum("vhgcd,vhpd->vhgcp", queries, keys), torch.einsum("vhgcd,vchpd->vhgcp", queries, own_keys)]
    shared, own = torch.cat(scores, dim=-1).softmax(dim=-1).split([part.shape[-1] for part in scores], dim=-1)
    attended = torch.einsum("vhgcp,vhpd->vhgcd", shared, values) + torch.einsum("vhgcp,vchpd->vhgcd", own, own_values)
    return attended.flatten(1, 2)
