"""Programs in the style of PyTorch's tutorials. Each trains on us and on PyTorch from the same weights."""

import math

import numpy as np
import pytest

import tinygrad_edu as te
from oracle import assert_same, normal, torch

TOKENS = np.random.default_rng(0).integers(1, 7, (4, 6))


def classifier(t, nn, F, start):
    device = t.accelerator.current_accelerator().type if t.accelerator.is_available() and t is te else "cpu"
    features = [nn.Conv2d(1, 3, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    model = start(nn.Sequential(*features, nn.Flatten(), nn.Linear(12, 7))).to(device)
    images = t.utils.data.TensorDataset(t.from_numpy(normal(24, 1, 6, 6)), t.LongTensor(TOKENS.ravel()))
    loader, optimizer = t.utils.data.DataLoader(images, batch_size=10), t.optim.SGD(model.parameters(), 0.1, 0.9)
    for x, y in loader:
        loss = nn.CrossEntropyLoss()(model(x.to(device)), y.to(device))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    with t.no_grad():
        _, predicted = t.max(model.eval()(x.to(device)).data, 1)
    return loss, predicted.cpu().eq(y.view_as(predicted)).type(t.float).sum().item(), model.state_dict()


def gan_with_gradient_penalty(t, nn, F, start):
    upward = [nn.ConvTranspose2d(3, 4, 2, bias=False), nn.BatchNorm2d(4), nn.ReLU(True)]
    maker = start(nn.Sequential(*upward, nn.ConvTranspose2d(4, 1, 4, 2, 1), nn.Tanh()))
    critic = start(nn.Sequential(nn.Conv2d(1, 2, 4, 2, 1), nn.LeakyReLU(0.2, True), nn.Conv2d(2, 1, 2), nn.Sigmoid()))
    for_maker, for_critic = (t.optim.Adam(each.parameters(), 2e-3, (0.5, 0.999)) for each in (maker, critic))
    real, criterion = t.tensor(normal(5, 1, 4, 4)), nn.BCELoss()
    for step in range(2):
        critic.zero_grad()
        label, fake = t.full((5,), 1.0, dtype=t.float), maker(t.tensor(normal(5, 3, 1, 1, seed=step)))
        criterion(critic(real).view(-1), label).backward()
        criterion(critic(fake.detach()).view(-1), label.fill_(0)).backward()
        between = (0.3 * real + 0.7 * fake.data).requires_grad_(True)
        (slope,) = t.autograd.grad(critic(between), between, grad_outputs=t.ones(5, 1, 1, 1), create_graph=True)
        ((slope.view(5, -1).norm(2, dim=1) - 1) ** 2).mean().backward()
        for_critic.step()
        maker.zero_grad()
        criterion(critic(fake).view(-1), label.fill_(1)).backward()
        for_maker.step()
    return maker.state_dict(), critic.state_dict()


def character_rnn(t, nn, F, start):
    model = start(nn.ModuleDict({"rnn": nn.LSTM(7, 5, 2), "head": nn.Linear(5, 7)}))
    text, weight = t.tensor(TOKENS).t().contiguous(), next(model.parameters()).data
    hidden = (weight.new(2, 4, 5).zero_(), weight.new_zeros(2, 4, 5))
    for at in (0, 2):
        model.zero_grad()
        output, hidden = model.rnn(F.one_hot(text[at : at + 2], 7).float(), tuple(h.detach() for h in hidden))
        loss = F.nll_loss(F.log_softmax(model.head(output).view(-1, 7), dim=1), text[at + 1 : at + 3].view(-1))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        for p in model.parameters():
            p.data.add_(p.grad.data, alpha=-1)
    return loss, output.topk(1)[1][0, 0].item(), model.state_dict()


def gpt(t, nn, F, start):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.places, self.norm = nn.Embedding(7, 8), nn.Embedding(5, 8), nn.LayerNorm(8)
            self.qkv, self.head = nn.Linear(8, 24, bias=False), nn.Linear(8, 7, bias=False)
            self.tokens.weight = self.head.weight
            self.register_buffer("bias", t.tril(t.ones(5, 5)).view(1, 1, 5, 5))

        def forward(self, ids):
            rows, n = ids.size()
            x = self.tokens(ids) + self.places(t.arange(0, n, dtype=t.long, device=ids.device))
            q, k, v = (each.view(rows, n, 2, 4).transpose(1, 2) for each in self.qkv(self.norm(x)).split(8, dim=2))
            scores = (q @ k.transpose(-2, -1) / math.sqrt(4)).masked_fill(self.bias[:, :, :n, :n] == 0, float("-inf"))
            y = F.softmax(scores, dim=-1) @ v + F.scaled_dot_product_attention(q, k, v, is_causal=True)
            return self.head(x + F.gelu(y.transpose(1, 2).contiguous().view(rows, n, 8)))

    model, ids = start(Model()), t.from_numpy(TOKENS)
    matrices, others = ([p for p in model.parameters() if (p.dim() >= 2) == wide] for wide in (True, False))
    optimizer = t.optim.AdamW([{"params": matrices}, {"params": others, "weight_decay": 0.0}], 1e-2, weight_decay=0.1)
    for _ in range(3):
        loss = F.cross_entropy(model(ids[:, :-1]).view(-1, 7), ids[:, 1:].reshape(-1), ignore_index=-1)
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        optimizer.step()
    with t.inference_mode():
        for _ in range(3):
            logits = model(ids[:, -5:])[:, [-1], :][:, -1] / 0.8
            logits[logits < t.topk(logits, 1)[0][:, [-1]]] = -float("Inf")
            ids = t.cat((ids, t.multinomial(F.softmax(logits, dim=-1), num_samples=1)), dim=1)
    return loss, ids, model.state_dict()


def variational_autoencoder(t, nn, F, start):
    encode, decode, x = start(nn.Linear(6, 4)), start(nn.Linear(2, 6)), t.tensor(TOKENS / 7, dtype=t.float32)
    optimizer = t.optim.RMSprop([*encode.parameters(), *decode.parameters()])
    for step in range(3):
        mean, log_variance = encode(x).chunk(2, dim=-1)
        z = t.tensor(normal(4, 2, seed=step)).mul(log_variance.mul(0.5).exp_()).add_(mean)
        loss = F.binary_cross_entropy(t.sigmoid(decode(z)), x, reduction="sum")
        loss += -0.5 * t.sum(1 + log_variance - mean.pow(2) - log_variance.exp())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss, encode.state_dict()


def sequence_to_sequence(t, nn, F, start):
    parts = [nn.Embedding(7, 4, padding_idx=0), nn.GRU(4, 4, bidirectional=True), nn.GRUCell(8, 4), nn.Linear(4, 7)]
    embed, encoder, decoder, head = model = start(nn.ModuleList(parts))
    source = nn.utils.rnn.pad_sequence([t.tensor(row[:n]) for row, n in zip(TOKENS, [3, 6, 2, 5])])
    packed = nn.utils.rnn.pack_padded_sequence(embed(source), source.ne(0).sum(0), enforce_sorted=False)
    memory, hidden = encoder(packed)
    memory = nn.utils.rnn.pad_packed_sequence(memory)[0].view(6, 4, 2, 4).sum(2)
    hidden, token, scores = hidden[-1], t.empty(4, dtype=t.long).fill_(1), t.zeros(6, 4, 7)
    for step in range(6):
        weights = t.einsum("tbh,bh->bt", memory, hidden).masked_fill_(source.T == 0, -1e9).softmax(1)
        context = t.bmm(weights.unsqueeze(1), memory.permute(1, 0, 2)).squeeze(1)
        hidden = decoder(t.cat([embed(token), context], 1), hidden)
        scores[step] = head(hidden)
        token = source[step] if step % 2 else scores[step].argmax(1)
    loss = nn.CrossEntropyLoss(ignore_index=0)(scores.permute(1, 2, 0), source.T)
    loss.backward()
    return loss, [p.grad for p in model.parameters()]


def same_start(t):
    def start(model):
        for number, parameter in enumerate(model.parameters()):
            parameter.data.copy_(t.tensor(normal(*parameter.shape, seed=number) / 2))
        return model

    return start


@pytest.mark.parametrize(
    "program",
    [classifier, gan_with_gradient_penalty, character_rnn, gpt, variational_autoencoder, sequence_to_sequence],
)
def test_only_the_import_changes(program):
    assert_same(*(program(t, t.nn, t.nn.functional, same_start(t)) for t in (te, torch)))
