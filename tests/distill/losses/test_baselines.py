"""Each baseline against its formula, worked out element by element in NumPy."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cckd.distill.losses import create_losses, loss_names
from cckd.distill.losses.reviewkd import pyramid_loss
from cckd.distill.network import Outputs, create_network

LABELS = torch.tensor([1, 0, 1, 1])


def outputs(seed, channels, sides=(8, 4, 2), classes=3, fill=None, dtype=torch.float32):
    generator = torch.Generator().manual_seed(seed)

    def tensor(*shape):
        values = torch.randn(4, *shape, generator=generator)
        return (values if fill is None else fill(values)).to(dtype).requires_grad_()

    stages = {4 << level: tensor(channels + level, side, side) for level, side in enumerate(sides)}
    return Outputs(tensor(classes), tensor(channels), stages)


STUDENT, TEACHER = outputs(0, 3), outputs(1, 5)


def build(name, student=STUDENT, teacher=TEACHER, **options):
    torch.manual_seed(0)
    loss = create_losses(name, {name: options}, student, teacher)[name]
    with torch.no_grad():
        targets = {key: value.float() for key, value in loss.targets(teacher).items()}
    return loss, loss(student, targets, LABELS)


def value(name, **options):
    return build(name, **options)[1].item()


def array(tensor):
    return tensor.detach().double().numpy()


def stage_pairs():
    return [(array(STUDENT.stages[at]), array(TEACHER.stages[at])) for at in STUDENT.stages]


def mmd(student, teacher):
    def kernel(first, second):
        pairs = itertools.product(first, second)
        return np.mean([(np.sum(x * y) / np.linalg.norm(x) / np.linalg.norm(y)) ** 2 for x, y in pairs])

    return kernel(teacher, teacher) + kernel(student, student) - 2 * kernel(student, teacher)


def test_nst():
    stages = [np.mean(list(map(mmd, student, teacher, strict=True))) for student, teacher in stage_pairs()]
    assert value("nst_all") == pytest.approx(sum(stages), rel=1e-4)
    assert value("nst") == pytest.approx(stages[-1], rel=1e-4)


def test_equation_4_and_the_within_class_term():
    images = sum(np.array(list(map(mmd, student, teacher, strict=True))) for student, teacher in stage_pairs())
    lone, three = images[1], images[[0, 2, 3]].sum()
    assert value("cckd", equation=4) == pytest.approx((lone + three / 9) / 2, rel=1e-4)
    assert value("cckd", within=1) == pytest.approx((lone + three / 3) / 2, rel=1e-4)
    assert value("cckd", within=0.25) == pytest.approx(0.75 * value("cckd") + 0.25 * value("cckd", within=1))


def test_dkd():
    total = 0
    for student, teacher, label in zip(array(STUDENT.logits), array(TEACHER.logits), LABELS.tolist(), strict=True):
        s, t = (np.exp(each / 4) / np.exp(each / 4).sum() for each in (student, teacher))
        total += t[label] * math.log(t[label] / s[label]) + (1 - t[label]) * math.log((1 - t[label]) / (1 - s[label]))
        s, t = (np.delete(each, label) / (1 - each[label]) for each in (s, t))
        total += 8 * np.sum(t * np.log(t / s))
    assert value("dkd") == pytest.approx(16 * total / 4, rel=1e-4)


def test_dkd_on_two_classes_is_kd():
    pair = {"student": outputs(0, 3, classes=2), "teacher": outputs(1, 5, classes=2)}
    assert value("dkd", **pair) == pytest.approx(value("kd", **pair), rel=1e-4)


def test_hint():
    loss, found = build("hint", strides=[4, 8, 16])
    wanted = 0
    for adapter, pair in zip(loss.adapters, stage_pairs(), strict=True):
        student, teacher = ((maps - maps.mean(1, keepdims=True)) / maps.std(1, keepdims=True) for maps in pair)
        predicted = np.einsum("oc,nchw->nohw", array(adapter.weight), student) + array(adapter.bias)[:, None, None]
        wanted += np.mean((predicted - teacher) ** 2)
    assert found.item() == pytest.approx(wanted, rel=1e-4)


def test_sp():
    def similarities(stage):
        gram = np.array([[np.sum(x * y) for y in stage] for x in stage])
        return gram / np.linalg.norm(gram, axis=1, keepdims=True)

    student, teacher = map(similarities, stage_pairs()[-1])
    assert value("sp") == pytest.approx(np.sum((student - teacher) ** 2) / 16, rel=1e-4)


def test_rkd():
    def relations(e):
        distances = np.array([np.linalg.norm(x - y) for x in e for y in e])
        angles = [
            0 if i in (j, k) else (e[j] - e[i]) @ (e[k] - e[i]) / distances[4 * i + j] / distances[4 * i + k]
            for i, j, k in itertools.product(range(4), repeat=3)
        ]
        return distances / distances[distances > 0].mean(), np.array(angles)

    gaps = map(np.subtract, relations(array(STUDENT.embedding)), relations(array(TEACHER.embedding)), strict=True)
    distance, angle = (np.where(abs(gap) < 1, gap**2 / 2, abs(gap) - 0.5).mean() for gap in gaps)
    assert value("rkd") == pytest.approx(25 * distance + 50 * angle, rel=1e-4)


def test_vid():
    loss, found = build("vid")
    total = 0
    for gaussian, (mean, teacher) in zip(loss.gaussians, stage_pairs(), strict=True):
        for layer, convolution in enumerate(gaussian.mean[::2]):
            mean = np.einsum("oc,nchw->nohw", array(convolution.weight)[..., 0, 0], mean.clip(0) if layer else mean)
        total += np.mean((mean - teacher) ** 2 / 5 + math.log(5)) / 2
    assert found.item() == pytest.approx(total, rel=1e-4)


@pytest.mark.parametrize("rank", [1, 2])
def test_kdsvd(rank):
    total = 0
    for image in range(4):
        own, wanted = [], []
        for pair in stage_pairs():
            (*_, s), (_, sigma, t) = (np.linalg.svd(each[image].reshape(-1, each.shape[3])) for each in pair)
            t = [vector * np.sign(vector.sum()) for vector in t[:rank]]
            s = [max((*s[: rank + 3], *-s[: rank + 3]), key=vector.dot) for vector in t]
            scales = (sigma[:rank] / np.linalg.norm(sigma[:rank]))[:, None]
            own.append(s * scales)
            wanted.append(t * scales)
        for level, m in itertools.product((1, 2), range(rank)):
            s, t = (np.exp(-(np.subtract.outer(v[level][m], v[level - 1][m]) ** 2) / 8) for v in (own, wanted))
            total += np.sum((s - t) ** 2)
    assert value("kdsvd", rank=rank) == pytest.approx(total / 4, rel=1e-3)


def test_kdsvd_has_the_gradient_of_finite_differences():
    stage, step = STUDENT.stages[8], outputs(2, 3).stages[8].detach() * 1e-3
    after, before = (
        value("kdsvd", student=STUDENT._replace(stages=STUDENT.stages | {8: stage + each})) for each in (step, -step)
    )
    (gradient,) = torch.autograd.grad(build("kdsvd")[1], stage)
    assert (gradient * step).sum().item() == pytest.approx((after - before) / 2, rel=0.03)


def test_reviewkd():
    loss, found = build("reviewkd")

    def convolve(block, x):
        weight = array(block[0].weight)
        side = weight.shape[2]
        padded = np.pad(x, [(0, 0)] * 2 + [(side // 2,) * 2] * 2)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (2, 3))
        y = np.einsum("ocij,nchwij->nohw", weight, windows)
        return (y - y.mean((0, 2, 3), keepdims=True)) / np.sqrt(y.var((0, 2, 3), keepdims=True) + 1e-5)

    embeddings = tuple(array(each.embedding)[..., None, None] for each in (STUDENT, TEACHER))
    total, deeper = 0, None
    for fusion, (student, teacher) in zip(loss.fusions, [embeddings, *stage_pairs()[::-1]], strict=True):
        x = convolve(fusion.narrow, student)
        if deeper is not None:
            y = deeper.repeat(2, 2).repeat(2, 3)
            scores = np.einsum("oc,nchw->nohw", array(fusion.attend.weight)[..., 0, 0], np.concatenate([x, y], 1))
            shares = 1 / (1 + np.exp(-scores - array(fusion.attend.bias)[:, None, None]))
            x = x * shares[:, :1] + y * shares[:, 1:]
        deeper = x
        total += pyramid_loss(torch.tensor(convolve(fusion.predict, x)).float(), torch.tensor(teacher).float()).item()
    assert found.item() == pytest.approx(total, rel=1e-3)


def test_the_pyramid_skips_sizes_that_the_map_does_not_exceed():
    gap = torch.zeros(1, 1, 4, 4)
    gap[..., 0, 0] = 16
    assert pyramid_loss(gap, 0 * gap).item() == pytest.approx((16 + 4 / 2 + 1 / 4) / 1.75)


def test_a_teachers_stages_are_also_tapped_before_their_relu():
    image = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0)) * 255
    taken = create_network("test_resnet", 3, 32).eval().outputs(image, before_relu=True)
    assert taken.before_relu.keys() == taken.stages.keys()
    assert taken.before_relu[32].min() < 0
    assert all(early.relu().equal(taken.stages[at]) for at, early in taken.before_relu.items())
    assert not create_network("mobilenetv3_small_050", 3, 32).probe().before_relu


HARD = {
    "zeros": torch.zeros_like,
    "constant": lambda values: torch.full_like(values, 1000),
    "identical images": lambda values: values[:1].expand_as(values).clone(),
    "two identical images": lambda values: values[[0, 0, 1, 2]],
    "extremes": lambda values: 1000 * values.sign(),
    "rank one": lambda values: values[..., :1].expand_as(values).clone(),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("name", loss_names())
def test_hard_half_precision_outputs_give_a_finite_loss_and_gradient(name, case):
    student = outputs(0, 3, fill=HARD[case], dtype=torch.float16)
    for teacher in (TEACHER, outputs(1, 5, fill=HARD[case], dtype=torch.float16)):
        found = build(name, student, teacher)[1]
        gradients = torch.autograd.grad(found, [*student[:2], *student.stages.values()], allow_unused=True)
        assert found.isfinite()
        assert all(each.isfinite().all() for each in gradients if each is not None)


@pytest.mark.parametrize("name", ["hint", "vid", "reviewkd"])
def test_every_adapter_learns_when_the_maps_differ_in_size(name):
    loss, found = build(name, teacher=outputs(1, 5, sides=(12, 6, 3)))
    assert all(each.isfinite().all() and each.any() for each in torch.autograd.grad(found, list(loss.parameters())))


@given(st.sampled_from(sorted(set(loss_names()) - {"hint", "vid", "reviewkd"})), st.integers(2, 1000))
def test_a_loss_with_no_adapter_is_least_when_the_student_is_the_teacher(name, seed):
    teacher = outputs(seed, 3)
    assert value(name, student=teacher, teacher=teacher) == pytest.approx(0, abs=1e-4)
    assert value(name, teacher=teacher) > 1e-4
