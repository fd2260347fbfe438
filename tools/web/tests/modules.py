"""Compiles models for the web, and runs scripts beside them."""

import json
import subprocess
from pathlib import Path
from typing import Any

from paths import BUILT, ROOT

TOOLS = ROOT / "tools/web/node_modules"
SECONDS = 60


def modelc(*arguments: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run([BUILT / "modelc", *arguments], capture_output=True, text=True, timeout=SECONDS, check=False)


def succeeds(*arguments: Any) -> str:
    result = modelc(*arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def fetch(name: str) -> Path:
    return Path(subprocess.check_output([BUILT / "modelc-models", "fetch", name], text=True).strip())


def build(folder: Path, model: bytes, *flags: str, name: str = "model") -> Path:
    (folder / "source").write_bytes(model)
    (folder / "package.json").write_text('{"type": "module"}')
    succeeds(folder / "source", "-o", folder / f"{name}.wasm", *flags)
    return folder / f"{name}.wasm"


def node(folder: Path, body: str, loader: str = "./model.js") -> Any:
    """What an asynchronous function with this body returns. `thrown` gives the message that its argument throws."""
    (folder / "main.js").write_text(f"""
        import {{ load }} from {json.dumps(loader)};
        const thrown = async (work) => {{ try {{ await work(); }} catch (error) {{ return error.message; }} }};
        const plain = (_, value) => ArrayBuffer.isView(value) ? Array.from(value, Number) : value;
        console.log(JSON.stringify(await (async () => {{ {body} }})(), plain));""")
    command = ["node", "--disallow-code-generation-from-strings", "main.js"]
    return json.loads(subprocess.check_output(command, cwd=folder, timeout=SECONDS))
