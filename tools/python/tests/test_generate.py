"""`modelc generate`, from the command line and as an iterator."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import modelc
from decoders import decoder, expected, write_folder


def encoded(text):
    return [ord(letter) - 32 for letter in text]


def greedy(model, prompt, count):
    tokens = encoded(prompt)
    for _ in range(count):
        tokens.append(int(expected(model, np.array([tokens]))[0, -1].argmax()))
    return "".join(chr(32 + token) for token in tokens[len(prompt) :])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("model"), decoder(False))


def with_settings(folder, **settings):
    """The same model, and so the same library, with only these settings."""
    for name in "config", "generation_config", "genai_config", "tokenizer_config":
        (folder / f"{name}.json").write_text(json.dumps(settings.get(name, {})))
    return folder


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "modelc", "generate", *map(str, arguments)], capture_output=True, text=True
    )


def test_greedy_tokens_are_the_references(folder, tmp_path):
    fused = write_folder(tmp_path, decoder(True))
    (fused / "onnx").mkdir()
    (fused / "model.onnx").rename(fused / "onnx/model.onnx")
    for path, model in (with_settings(folder), decoder(False)), (fused, decoder(True)):
        # The prompt takes more than one run.
        prompt = "-Hello, world. " * 18
        result = json.loads(command(path, "--prompt", prompt, "--max-tokens=12", "--temperature=0", "--json").stdout)
        text = greedy(model, prompt, 12)
        assert (result["text"], result["tokens"], result["ending"]) == (text, encoded(text), "length")
        assert result["prompt_tokens_per_second"] > 0 < result["tokens_per_second"]


def test_text_goes_to_standard_output_and_the_rates_aside(folder):
    done = command(with_settings(folder) / "model.onnx", "-p", "Hi", "--max-tokens=5")
    assert done.stdout == greedy(decoder(False), "Hi", 5).replace("\r", "\n") + "\n"
    assert done.stderr.startswith("read 2 tokens at ")


def test_it_stops_at_a_token_a_text_or_the_end_of_the_context(folder):
    text = greedy(decoder(False), "Hi", 20)
    last = max(set(text), key=text.index)
    stopped = modelc.generate(with_settings(folder, generation_config={"eos_token_id": [999, *encoded(last)]}), "Hi")
    assert ("".join(stopped), stopped.ending) == (text[: text.index(last)], "stop")
    stop = text[text.index(last) - 1 :][:2]
    assert "".join(modelc.generate(with_settings(folder), "Hi", stop=[stop, "\n"])) == text[: text.index(stop)]
    assert "".join(modelc.generate(folder, "Hi", stop=text[3] + "\n", max_tokens=4)) == text[:4]
    assert "".join(modelc.generate(with_settings(folder, config={"n_positions": 6}), "Hi")) == text[:5]
    with pytest.raises(modelc.ArgumentError, match="the prompt has 7 tokens, and the model takes at most 6"):
        list(modelc.generate(folder, "Hi, you"))


def test_a_chat_template_wraps_the_prompt(folder):
    template = "{% for each in messages %}<{{ each.role[0] }}>{{ each.content }}{{ eos_token }}{% endfor %}<a>"
    with_settings(folder, tokenizer_config={"chat_template": template, "eos_token": {"content": "~"}})
    talk = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    for prompt, flags, read in [
        ("Hi", {"system": "Be"}, "<s>Be~<u>Hi~<a>"),
        (talk, {}, "<u>Hi~<a>Yes~<a>"),
        ("Hi", {"raw": True}, "Hi"),
    ]:
        list(generation := modelc.generate(folder, prompt, max_tokens=1, **flags))
        assert generation.prompt_tokens == encoded(read)
    with pytest.raises(modelc.ArgumentError, match="no chat template"):
        list(modelc.generate(with_settings(folder), talk))


def test_a_seed_repeats_the_draws(folder):
    def text(**flags):
        return "".join(modelc.generate(folder, "Hi", max_tokens=20, **flags))

    with_settings(folder)
    assert text(top_p=0.9, seed=1) == text(top_p=0.9, seed=1) != text(top_p=0.9, seed=2)
    assert text(top_k=1, seed=1) == text() == greedy(decoder(False), "Hi", 20)
    drawn = text(temperature=2, top_k=9, seed=1)
    with_settings(folder, generation_config={"do_sample": True, "temperature": 2, "top_k": 9})
    assert text(seed=1) == drawn


def test_it_compiles_once_and_again_when_the_model_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELC_CACHE", str(tmp_path / "cache"))

    def libraries(model):
        assert "".join(modelc.generate(tmp_path, "Hi", max_tokens=6)) == greedy(model, "Hi", 6)
        return [(path.name, path.stat().st_ino) for path in Path(os.environ["MODELC_CACHE"], "generate").iterdir()]

    write_folder(tmp_path, decoder(True))
    assert (first := libraries(decoder(True))) == libraries(decoder(True))
    write_folder(tmp_path, decoder(False))
    assert len(second := libraries(decoder(False))) == 1 and second != first


def test_a_library_serves_and_an_iterator_may_be_left(folder):
    library = modelc.build(with_settings(folder) / "model.onnx", folder / "model.so", carry="all")
    generation = modelc.generate(library, "Hi")
    assert next(generation) == generation.text == greedy(decoder(False), "Hi", 1)
    generation.close()
    assert list(generation) == []


def test_the_c_example_makes_the_greedy_tokens(folder, tmp_path):
    library = modelc.build(folder / "model.onnx", tmp_path / "model.so", carry="all")
    example = Path(__file__).parents[3] / "docs/examples/c/tokens.c"
    subprocess.run(
        ["clang-22", "-Wall", "-Wextra", "-Werror", "-I", tmp_path, example, library, "-o", tmp_path / "tokens"],
        check=True,
    )
    made = subprocess.check_output([tmp_path / "tokens", "6", *map(str, encoded("Hi"))])
    assert list(map(int, made.split())) == encoded(greedy(decoder(False), "Hi", 6))


def test_faults_are_named(folder, tmp_path):
    modelc.build(folder / "model.onnx", folder / "plain.so")
    (tmp_path / "alone.onnx").write_bytes(decoder(True))
    for arguments, status, message in [
        ([tmp_path, "-p", "Hi"], 2, "has no model.onnx"),
        ([tmp_path / "alone.onnx", "-p", "Hi"], 2, "no tokenizer.json"),
        ([with_settings(folder), "-p", ""], 2, "the prompt has no tokens"),
        ([folder, "--messages", folder / "config.json"], 2, "no JSON list"),
        ([folder / "plain.so", "-p", "Hi"], 4, "`attention_mask`"),
    ]:
        done = command(*arguments)
        assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_a_microcontroller_carries_the_caches_too(folder):
    flags = [
        "--target=cortex-m4",
        "--dim=batch=1",
        "--dim=past=0..12",
        "--dim=new=1..4",
        "--max-tokens=5",
        "--temperature=0",
        "--json",
    ]
    done = command(with_settings(folder), "-p", "Hi", *flags)
    assert json.loads(done.stdout)["text"] == greedy(decoder(False), "Hi", 5), done.stderr
