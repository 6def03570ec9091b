"""The architectures. docs/architectures.md lists each choice that a paper leaves open."""

from monitor.models.architectures.bert_mrn import BertMRN
from monitor.models.architectures.bilstm_capsnet import BiLSTMCapsNet
from monitor.models.architectures.encoder_capsnet import EncoderCapsNet
from monitor.models.architectures.multiscale_capsnet import MultiscaleCapsNet
from monitor.models.architectures.pgcapsnet import PGCapsNet
from monitor.models.description import OVER_WORDS, Description
from monitor.models.network import Network


def build(about: Description) -> Network:
    """With untrained weights."""
    if about.architecture not in OVER_WORDS:
        if not about.encoder:
            raise KeyError("encoder")
        over_encoder = {"encoder-capsnet": EncoderCapsNet, "multiscale-capsnet": MultiscaleCapsNet, "bert-mrn": BertMRN}
        return over_encoder[about.architecture](about.encoder, len(about.classes))
    if about.architecture == "pgcapsnet":
        return PGCapsNet(about.words, len(about.classes))
    return BiLSTMCapsNet(about.words, len(about.classes), exclusive=all(":" in name for name in about.classes))
