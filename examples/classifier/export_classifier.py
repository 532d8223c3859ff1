"""Prunes a Hugging Face text classifier, and exports it for classifier.cc.

    pip install torch transformers onnx onnxscript
    python export_classifier.py FOLDER
    cmake -S . -B build -Dtulle_DIR="$(tulle config --cmakedir)" && cmake --build build
    echo "A quiet film that stays with you." | build/classifier FOLDER

It prints PyTorch's answers for a few sentences. Pruning costs accuracy, and beyond half of the
weights a model needs fine-tuning.
"""

import argparse
from pathlib import Path

import torch
from torch.nn.utils import prune
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import tulle.torch

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SENTENCES = ("A quiet film that stays with you.", "Two hours of noise, and not one idea!")

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("folder", type=Path, help="receives model.so, vocabulary.txt and labels.txt")
parser.add_argument("--model", default=MODEL, help="the name or folder of an uncased BERT")
parser.add_argument("--sparsity", type=float, default=0.5, help="the share of weights to drop")
parser.add_argument("--target", default="llvm", help="default: this machine's CPU")
arguments = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(arguments.model)
if tokenizer.cls_token != "[CLS]" or tokenizer.tokenize("A") != ["a"]:
    parser.error("classifier.cc cuts text into tokens as an uncased BERT does, and no other model")
model = AutoModelForSequenceClassification.from_pretrained(arguments.model).eval()
for layer in model.base_model.modules():
    if isinstance(layer, torch.nn.Linear):
        prune.l1_unstructured(layer, "weight", arguments.sparsity)
        prune.remove(layer, "weight")

# The weights go into the file, which leaves model(input_ids, logits) for any number of tokens.
arguments.folder.mkdir(parents=True, exist_ok=True)
typical = torch.zeros((1, 32), dtype=torch.int64)
fast = tulle.torch.compile(model, (typical,))
fast.export(arguments.folder / "model.so", typical, target=arguments.target)

labels = [model.config.id2label[number] for number in range(model.config.num_labels)]
vocabulary = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
for name, lines in (("labels", labels), ("vocabulary", vocabulary)):
    (arguments.folder / f"{name}.txt").write_text("".join(f"{x}\n" for x in lines), "utf-8")

for sentence in SENTENCES:
    with torch.inference_mode():
        logits = model(tokenizer(sentence, return_tensors="pt").input_ids).logits[0]
    print(f"{labels[logits.argmax()]}\t{logits.softmax(0).max():.2f}\t{sentence}")
