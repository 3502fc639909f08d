"""PyTorch modules on nuvecgen's kernels, and `patch`, which puts those kernels into a model."""

from nuvecgen.nn.attention import register_attention
from nuvecgen.nn.modules import LayerNorm, LinearCrossEntropyLoss, RMSNorm
from nuvecgen.nn.patching import patch
from nuvecgen.nn.report import Report

__all__ = ["LayerNorm", "LinearCrossEntropyLoss", "RMSNorm", "Report", "patch"]

register_attention()
