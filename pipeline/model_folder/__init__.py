"""What training leaves: the card, the weights, the tokenizer and the table for consensus."""
