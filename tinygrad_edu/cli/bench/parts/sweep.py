"""Every op that launches a kernel, as an expression that this engine and PyTorch both run. `T` is the library.

x, y  normal     p, q  between 0.1 and 0.9     m, n  masks     k, j  whole numbers below 1,000     z  complex
d     the dimension that is worked along, of size L
i     indices along d, in the shape of x       u  the same, with none repeated      v, r  a vector of each kind
s     x, sorted along its last dimension       a  a well-conditioned symmetric matrix
w(...) weights of that shape                   c  a class for each row              back(f, ...)  forward and backward
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

SIDE = 3200  # Its square is the number of elements.


class Form(NamedTuple):
    name: str
    dim: int = 0

    def shape(self, side: int) -> tuple[int, ...]:
        count, tenth = side * side, side // 10
        shapes = {"long": (count,), "thin": (count // 8, 8), "square": (side, side), "small square": (side // 4,) * 2}
        shapes |= {"images": (25, 64, side // 40, side // 40), "one image": (1, 4, side // 2, side // 2)}
        shapes |= {"signals": (25, 64, count // 1600), "volumes": (25, 16, 16, tenth // 8, tenth // 8)}
        return shapes[self.name]

    def __str__(self) -> str:
        return self.name + (f", along {self.dim}" if self in ALONG[1:] else "")


LONG, THIN, SQUARE = (Form("long"),), (Form("thin", -1),), (Form("square", -1),)
ALONG = (*LONG, *(Form(name, dim) for name in ("thin", "square") for dim in (0, 1)))
MATRICES, IMAGES = THIN + SQUARE, (Form("images"), Form("one image"))


def _each(template: str, names: str) -> str:
    return ";".join(template.format(name) for name in names.split())


_UNARY = """abs acos asin asinh atan atanh ceil clone cos cosh deg2rad erf erfc exp exp2 expm1 floor frac isfinite isinf
isnan isneginf isposinf isreal log log10 log1p log2 logical_not logit nan_to_num neg rad2deg reciprocal relu round rsqrt
sgn sigmoid sign signbit sin sinc sinh sqrt square tan tanh trunc zeros_like ones_like"""
_BINARY = """add true_divide atan2 copysign div eq floor_divide fmax fmin fmod ge gt heaviside hypot isclose le
logaddexp logical_and logical_or logical_xor lt maximum minimum mul ne pow remainder rsub sub xlogy complex polar
allclose equal dot vdot"""
_ACTIVATIONS = """celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu6 selu silu
softplus softshrink softsign tanhshrink"""
_LOSSES = """binary_cross_entropy binary_cross_entropy_with_logits hinge_embedding_loss huber_loss l1_loss mse_loss
poisson_nll_loss smooth_l1_loss soft_margin_loss"""
_REDUCTIONS = (
    "amax amin argmax argmin count_nonzero logsumexp max mean min nanmean nansum std std_mean sum var var_mean"
)

TABLE = {
    LONG: (
        _each("T.{}(p)", _UNARY),
        _each("T.{}(p, q)", _BINARY),
        _each("F.{}(x)", _ACTIVATIONS),
        _each("F.{}(p, q)", _LOSSES),
        _each("T.bitwise_{}(k, j)", "and or xor"),
        _each("T.{}(z)", "angle conj_physical"),
        _each("T.fft.{}(z)", "fft ifft hfft irfft fftshift ifftshift"),
        "T.fft.rfft(x); T.fft.ihfft(x); T.fft.fftfreq(L, device=D); T.fft.rfftfreq(L, device=D)",
        "T.acosh(k); T.bitwise_not(k); T.bitwise_left_shift(k, 3); T.bitwise_right_shift(k, 3); x.to(T.bfloat16)",
        "T.addcdiv(x, y, p); T.addcmul(x, y, p); T.lerp(x, y, p); T.where(m, x, y); x.masked_fill(m, 0)",
        "x.clamp(-1, 1); x.clamp_min(0); x.clamp_max(0); T.isin(k, k[:10]); F.threshold(x, 0.5, 0); F.prelu(x, w(1))",
        "F.kl_div(x, p, reduction='sum'); F.margin_ranking_loss(x, y, p)",
        "back(F.gelu, x); back(F.silu, x); back(F.relu, x)",
        "T.arange(L, device=D); T.linspace(0, 1, L, device=D); T.logspace(0, 1, L, device=D); T.full_like(x, 2)",
        "T.zeros(L, device=D); T.ones(L, device=D); T.full((L,), 2.0, device=D)",
        "T.bincount(k); T.bincount(k, p); T.histc(x); T.unique(k); T.unique(x); T.unique(k, return_counts=True)",
        "T.unique(k, return_inverse=True); T.unique_consecutive(k); T.bucketize(x, s[:: L // 100].contiguous())",
        "T.take(x, i); x[i]; x.index_put((u,), y); x.index_put((i,), y, True); x.repeat_interleave(k % 3); T.median(x)",
        "T.cartesian_prod(x[:SIDE], y[:SIDE]); T.outer(x[:SIDE], y[:SIDE])",
        "T.diagflat(x[:SIDE]); T.diag_embed(x[:SIDE])",
        "T.eye(SIDE, device=D); T.tril_indices(SIDE, SIDE, device=D); T.triu_indices(SIDE, SIDE, device=D)",
        "F.one_hot(k[: L // 1000], 1000); T.kron(x[:SIDE], y[:SIDE])",
    ),
    ALONG: (
        _each("T.{}(x, d)", _REDUCTIONS + " cumsum cummax cummin softmax log_softmax"),
        "T.all(m, d); T.any(m, d); T.aminmax(x, dim=d); T.prod(x.sign(), d); T.cumprod(x.sign(), d); F.softmin(x, d)",
        "T.diff(x, dim=d); T.trapezoid(x, dim=d); T.linalg.vector_norm(x, dim=d); T.linalg.vecdot(x, y, dim=d)",
        "T.sort(x, dim=d, stable=True); T.argsort(x, dim=d, descending=True, stable=True); T.topk(x, 5, d).values",
        "T.kthvalue(x, 3, d).values; T.median(x, d).values; T.quantile(x, 0.3, d)",
        "x.gather(d, i); T.take_along_dim(x, i, d); x.scatter(d, u, y); x.scatter_add(d, i, y)",
        "x.scatter_reduce(d, i, y, 'amax'); x.index_select(d, v); x.index_add(d, v, y); x.index_copy(d, r, y)",
        "x.index_fill(d, v, 0); T.cat([x, y], d); T.stack([x, y], d)",
        "x.flip(d); x.roll(3, d); x.repeat_interleave(2, d)",
        "F.normalize(x, dim=d); F.cosine_similarity(x, y, d)",
        "F.glu(x, d); back(T.softmax, x, d); back(T.gather, x, d, i)",
    ),
    (*LONG, *MATRICES): (
        "T.nonzero(m); T.argwhere(m); x[m]; T.masked_select(x, m); x.masked_scatter(m, y); T.msort(x)",
    ),
    MATRICES: (
        _each("T.{}([x, y])", "hstack vstack dstack column_stack"),
        _each("T.{}(x)", "tril triu fliplr flipud rot90 linalg.matrix_norm linalg.norm"),
        "x.T.contiguous(); x + y[0]; x + y[:, :1]; x.tile(2, 1); x[c]",
        "T.searchsorted(s, y); T.mode(k[:, 1:] // 600).values",
        "x @ w(L, L); T.mm(x.T, y); T.mv(x, y[0])",
        "T.mv(x.T, y[:, 0]); T.addmm(x, y, w(L, L)); T.addmv(y[:, 0], x, y[0])",
        "T.addr(x, y[:, 0], y[0]); T.inner(x, w(L, L)); T.tensordot(x, y); T.einsum('ij,ij->i', x, y)",
        "F.linear(x, w(L, L), w(L)); F.layer_norm(x, (L,), w(L), w(L)); F.rms_norm(x, (L,), w(L)); T.cov(x.T)",
        "back(F.layer_norm, x, (L,), w(L), w(L)); back(F.rms_norm, x, (L,), w(L)); T.corrcoef(x.T)",
        "F.cross_entropy(x, c); F.nll_loss(x, c); back(F.cross_entropy, x, c); back(F.nll_loss, x, c)",
        "F.embedding(c, x); back(lambda table: F.embedding(c, table), x); F.pairwise_distance(x, y)",
        "F.cosine_embedding_loss(x, y, c * 0 + 1); F.triplet_margin_loss(x, y, p); F.pad(x, (1, 2))",
    ),
    THIN: ("T.linalg.cross(x[:, :3], y[:, :3]); F.bilinear(x, y, w(8, 8, 8))",),
    SQUARE: (
        _each("T.fft.{}(z)", "fft2 fftn ifft2 ifftn irfft2 irfftn"),
        _each("T.linalg.{}(a)", "cholesky det inv slogdet"),
        "T.fft.rfft2(x); T.fft.rfftn(x); T.trace(x); T.diag(x); T.block_diag(x, y); T.linalg.multi_dot([x, y, p])",
        "T.linalg.solve(a, x); T.linalg.solve_triangular(a.triu(), x, upper=True); T.linalg.matrix_power(a, 3)",
        "T.bmm(*[x.view(-1, 40, 40)] * 2); T.baddbmm(*[x.view(-1, 40, 40)] * 3)",
        "T.addbmm(x[:40, :40], *[x.view(-1, 40, 40)] * 2)",
    ),
    (Form("small square"),): (  # At ten million elements these take seconds, on both sides.
        _each("T.linalg.{}(a)", "cond eigvalsh matrix_exp matrix_rank pinv svdvals"),
        "T.linalg.eigh(a)[0]; T.linalg.svd(a)[1]; T.linalg.qr(a)[1].abs(); T.linalg.lstsq(a, x)[0]",
    ),
    IMAGES: (
        _each("F.interpolate(x, scale_factor=2, mode='{}')", "nearest bilinear bicubic"),
        _each("back(F.interpolate, x, None, 2, '{}')", "nearest bilinear"),
        _each("F.pad(x, (1, 1, 1, 1), '{}')", "constant reflect replicate circular"),
        _each("F.{}(x, 2)", "avg_pool2d max_pool2d pixel_shuffle pixel_unshuffle unfold"),
        _each("back(F.{}, x, 2)", "avg_pool2d max_pool2d"),
        "F.max_pool2d(x, 3, 2, 1); back(F.max_pool2d, x, 3, 2, 1)",
        "F.adaptive_avg_pool2d(x, 1); F.adaptive_avg_pool2d(x, 7)",
        "F.adaptive_max_pool2d(x, 5); F.batch_norm(x, None, None, w(C), w(C), True); F.group_norm(x, 4, w(C), w(C))",
        "back(F.batch_norm, x, None, None, w(C), w(C), True); back(F.group_norm, x, 4, w(C), w(C)); F.instance_norm(x)",
        "F.local_response_norm(x, 3)",
        "F.conv2d(x, w(C, C, 3, 3), padding=1); F.conv2d(x, w(C, 1, 3, 3), padding=1, groups=C)",
        "back(F.conv2d, x, w(C, C, 3, 3), None, 2, 1); back(F.conv2d, x, w(C, 1, 3, 3), None, 1, 1, 1, C)",
        "F.conv_transpose2d(x, w(C, C, 2, 2), stride=2); F.fold(x.flatten(2), [n + 1 for n in x.shape[2:]], 2)",
    ),
    (Form("signals"),): (
        _each("F.{}1d(x, 2)", "avg_pool max_pool adaptive_avg_pool adaptive_max_pool"),
        "F.conv1d(x, w(C, C, 3)); F.conv_transpose1d(x, w(C, C, 3)); F.interpolate(x, scale_factor=2, mode='linear')",
    ),
    (Form("volumes"),): (
        _each("F.{}3d(x, 2)", "avg_pool max_pool adaptive_avg_pool"),
        "F.conv3d(x, w(C, C, 3, 3, 3)); F.conv_transpose3d(x, w(C, C, 2, 2, 2), stride=2)",
    ),
}

#: The two libraries draw different numbers, so these are compared by their mean and spread.
RANDOM = {
    LONG: (
        "T.rand(L, device=D); T.randn(L, device=D)",
        "T.randint(9, (L,), device=D); T.randperm(L, device=D); T.bernoulli(p)",
        "T.rand_like(x); T.randn_like(x); T.randint_like(k, 9); T.normal(x, p); F.dropout(x)",
    ),
    MATRICES: ("T.multinomial(p, 1); T.multinomial(p, 4, True); F.gumbel_softmax(x)",),
    IMAGES[:1]: ("F.dropout2d(x)",),
    (Form("signals"),): ("F.dropout1d(x)",),
}


class Entry(NamedTuple):
    expression: str
    form: Form
    is_random: bool


def entries() -> Iterator[Entry]:
    for table in (TABLE, RANDOM):
        for forms, lines in table.items():
            for expression in ";".join(lines).split(";"):
                yield from (Entry(expression.strip(), form, table is RANDOM) for form in forms)
