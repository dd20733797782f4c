"""Checkpoints with random weights, which run the libraries' real code without a download. One byte is one token."""

import json

PAD, UNK, CLS, SEP, MASK = range(5)
CHAT_TEMPLATE = "{% for message in messages %}[CLS]{{ message.content }}[SEP]{% endfor %}"


def byte_tokenizer(*, wraps=False, merges=()):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    pieces = [*special.values(), *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, list(merges), unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    if wraps:
        ends = [("[CLS]", CLS), ("[SEP]", SEP)]
        tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", special_tokens=ends)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


def shaken(model):
    """With the default initialisation every answer is close to uniform, and tests couldn't tell inputs apart."""
    import torch

    torch.manual_seed(0)
    for parameter in model.parameters():
        if parameter.dim() > 1:
            torch.nn.init.normal_(parameter, std=0.2)
    return model.eval()


def save(folder, model, tokenizer):
    shaken(model).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def t5(folder):
    from transformers import T5Config, T5ForConditionalGeneration

    tokenizer = byte_tokenizer(wraps=True)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    config = T5Config(vocab_size=len(tokenizer), decoder_start_token_id=PAD, **sizes)
    return save(folder, T5ForConditionalGeneration(config), tokenizer)


def bart(folder):
    from transformers import BartConfig, BartForConditionalGeneration

    tokenizer = byte_tokenizer(wraps=True)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = BartConfig(vocab_size=len(tokenizer), d_model=32, max_position_embeddings=256, pad_token_id=PAD, **sides)
    return save(folder, BartForConditionalGeneration(config), tokenizer)


def _llama_config(tokenizer):
    from transformers import LlamaConfig

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    return LlamaConfig(vocab_size=len(tokenizer) + 2, max_position_embeddings=16384, **sizes)


def chat(folder, template=CHAT_TEMPLATE):
    from transformers import LlamaForCausalLM

    letters = "ABCDEFGHIJKLMNOP"
    merges = [("Y", "e"), ("Ye", "s"), ("N", "o"), *((one, other) for one in letters for other in letters)]
    tokenizer = byte_tokenizer(merges=merges)
    tokenizer.chat_template = template
    return save(folder, LlamaForCausalLM(_llama_config(tokenizer)), tokenizer)


def decision_head(folder):
    from transformers import JevConfig, JevForDecision
    from transformers.decision import DecisionConfig

    tokenizer = byte_tokenizer()
    model = JevForDecision(JevConfig(hidden_size=32, text_config=_llama_config(tokenizer).to_dict()))
    template = "{{ state }} {{ question.options }}<|mark|>"
    model.decision_config = DecisionConfig(labels={"choice": list("ABCDEFGHIJKLMNOP")}, chat_template=template)
    return save(folder, model, tokenizer)


def laya(folder):
    from laya.common import DecisionModel
    from safetensors.torch import save_file
    from transformers import AutoModel, ModernBertConfig

    tokenizer = byte_tokenizer()
    tokenizer.save_pretrained(folder / "tokenizer")
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    ids = {"pad_token_id": PAD, "cls_token_id": CLS, "bos_token_id": CLS, "sep_token_id": SEP, "eos_token_id": SEP}
    config = ModernBertConfig(vocab_size=len(tokenizer), max_position_embeddings=2048, **sizes, **ids)
    config.save_pretrained(folder / "encoder")
    weights = shaken(DecisionModel(AutoModel.from_config(config), 1, 1)).state_dict()
    save_file({name: tensor.contiguous() for name, tensor in weights.items()}, folder / "model.safetensors")
    settings = {"encoder": "tiny", "head_layers": 1, "max_len": 512, "head_max_len": 192}
    (folder / "rl_agent_config.json").write_text(json.dumps(settings))
    return folder
