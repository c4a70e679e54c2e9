"""Each part whose results are cached has its output pinned for its version, in a JSON file beside the tests.

`make pins` renews them. It refuses an output that has changed under the same version. After changing a test's own
input, delete its entry first.
"""

import json
import os

import pytest

RENEWING = bool(os.environ.get("RENEW_PINS"))


def leaves(value, place=""):
    if not value or not isinstance(value, dict | list):
        return {place: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for name, part in parts for at, leaf in leaves(part, f"{place}/{name}").items()}


def differences(pinned, found, tolerance):
    """Only floats may differ a little."""
    old, new = leaves(pinned), leaves(found)
    close = {at: pytest.approx(leaf, **tolerance) if isinstance(leaf, float) else leaf for at, leaf in old.items()}
    places = [at for at in old | new if at not in old or at not in new or new[at] != close[at]]
    return [f"{at}: {old.get(at, 'absent')!r} became {new.get(at, 'absent')!r}" for at in places]


@pytest.fixture
def pin(request):
    """Call it with a version, an output made of JSON's types, what to do if that changes, and `rel` or `abs`."""
    path = request.path.with_name(f"{request.node.originalname.removeprefix('test_')}.json")
    case = request.node.callspec.id if hasattr(request.node, "callspec") else ""

    def check(version, output, advice, **tolerance):
        now = json.loads(
            json.dumps({"version": version, "output": output}), parse_float=lambda x: float(f"{float(x):.6g}")
        )
        pins = json.loads(path.read_bytes()) if path.exists() else {}
        if case in pins and pins[case]["version"] == now["version"]:
            if changes := differences(pins[case]["output"], now["output"], tolerance):
                shown = "\n".join(changes[:10])
                pytest.fail(
                    f"The output changed under version {version}, so users would be served stale results. "
                    f"{advice}, then run `make pins`.\n{shown}",
                    pytrace=False,
                )
        elif RENEWING:
            lines = (f"{json.dumps(name)}: {json.dumps(one)}" for name, one in (pins | {case: now}).items())
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        else:
            pytest.fail(f"{path.name} has no pin for version {version}. Run `make pins`.", pytrace=False)

    return check
