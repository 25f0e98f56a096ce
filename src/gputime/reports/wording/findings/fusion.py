from gputime.analyses.findings.fusion import (
    Attention,
    UnfusedAttention,
    UnfusedElementwise,
    UnfusedOptimizer,
)
from gputime.reports.wording.findings.advice import (
    COMPILE_GENERATE,
    CUPY,
    JAX,
    Advice,
    Wordings,
    at_main_line,
    how_many,
)
from gputime.reports.wording.findings.gain import evidence_of, how_long, in_layers

_ATTENTION_FIXES = {
    Attention.BY_HAND: "Use torch.nn.functional.scaled_dot_product_attention.",
    Attention.TRANSFORMERS: 'Create the model with attn_implementation="sdpa", unless you need output_attentions.',
    Attention.MULTIHEAD_MODULE: "Call it with need_weights=False.",
    Attention.MATH_FALLBACK: "scaled_dot_product_attention fell back to its math path. Use 16-bit inputs; "
    "torch.nn.attention.sdpa_kernel(SDPBackend.FLASH_ATTENTION) says what else is in the way.",
}
_OPTIMIZER_FIXES = {
    True: "Create the optimizer with fused=True.",
    False: "Compile its step: optimizer.step = torch.compile(optimizer.step).",
    None: "Create Adam, AdamW or SGD with fused=True; for another, compile its step with torch.compile.",
}


def _attention(flaw: UnfusedAttention) -> Advice:
    return Advice(
        "unfused_attention",
        f"Attention writes its whole score matrix to memory: {how_long(flaw)}{in_layers(flaw)}.",
        _ATTENTION_FIXES[flaw.way],
        evidence_of(flaw),
        fix_in={JAX: 'Use jax.nn.dot_product_attention(..., implementation="cudnn").'},
    )


def _elementwise(flaw: UnfusedElementwise) -> Advice:
    return Advice(
        "unfused_elementwise",
        f"Chains of up to {flaw.longest_chain} elementwise kernels pass their results through memory: "
        f"{how_long(flaw)}{in_layers(flaw)}.",
        f"{COMPILE_GENERATE} and fuses them."
        if flaw.is_in_generate
        else f"Fuse them with {'torch.compile(model)' if flaw.layers else '@torch.compile on that function'}.",
        evidence_of(flaw) | {"longest_chain": flaw.longest_chain},
        fix_in={
            CUPY: "Fuse them: put the expression in a function with @cupy.fuse(), or in an ElementwiseKernel."
        },
    )


def _optimizer(flaw: UnfusedOptimizer) -> Advice:
    return Advice(
        "unfused_elementwise",
        f"The optimizer{at_main_line(flaw.where)} passes over the parameters once for each operation: "
        f"{how_many(flaw, flaw.kernels, 'kernel')}, which take {how_long(flaw)}.",
        _OPTIMIZER_FIXES[flaw.has_fused_form],
        evidence_of(flaw),
        cause="optimizer",
    )


WORDINGS: Wordings = {
    UnfusedAttention: _attention,
    UnfusedElementwise: _elementwise,
    UnfusedOptimizer: _optimizer,
}
