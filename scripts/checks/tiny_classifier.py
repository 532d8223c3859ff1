"""Saves a seeded classifier of one small layer, so that the example runs without a download.

It prints the tokens of the example's first sentence.
"""

import string
import sys

import torch
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
LETTERS = string.ascii_lowercase.replace("q", "")

words = [*SPECIAL, *LETTERS, *(f"##{x}" for x in LETTERS), "film", "hour", "##ays", ".", ","]
tokenizer = BertTokenizer({word: number for number, word in enumerate(words)})
torch.manual_seed(0)
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
config = BertConfig(
    vocab_size=len(words), num_hidden_layers=1, num_labels=5, initializer_range=0.5, **sizes
)
for part in (tokenizer, BertForSequenceClassification(config)):
    part.save_pretrained(sys.argv[1])
print(*tokenizer("A quiet film that stays with you.").input_ids)
