"""Trains an embedding through a ridge classifier that is fitted afresh to each few-shot episode.

An episode has five of the handwritten digits, with three images of each to fit and five to test. The method is that of
Bertinetto et al. (2019), "Meta-learning with differentiable closed-form solvers".
"""

import torch
from sklearn.datasets import load_digits

import gpulinalg as gl

WAYS, SHOTS, QUERIES = 5, 3, 5

torch.manual_seed(0)
images, digits = map(torch.asarray, load_digits(return_X_y=True))
by_digit = torch.stack([images[digits == digit][:170] for digit in range(10)]).float() / 16
training, held_out = by_digit[:, :120], by_digit[:, 120:]
embed = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 32))
log_alpha, temperature = torch.tensor(0.0, requires_grad=True), torch.tensor(5.0, requires_grad=True)
targets = torch.eye(WAYS).repeat_interleave(SHOTS, dim=0)[None]
answers = torch.arange(WAYS).repeat_interleave(QUERIES)


def loss_and_accuracy(pool, episodes):
    classes = torch.rand(episodes, 10).argsort()[:, :WAYS, None]
    picks = torch.rand(episodes, WAYS, pool.shape[1]).argsort()[..., : SHOTS + QUERIES]
    support, query = (each.flatten(1, 2) for each in embed(pool[classes, picks]).split([SHOTS, QUERIES], dim=2))
    scores = gl.ols(support, targets, alpha=log_alpha.exp()).predict(query)  # one ridge fit for each episode
    loss = torch.nn.functional.cross_entropy(temperature * scores.mT, answers.expand(episodes, -1))
    return loss, (scores.argmax(-1) == answers).float().mean()


optimiser, losses = torch.optim.Adam([*embed.parameters(), log_alpha, temperature], lr=0.01), []
for step in range(121):
    if step % 30 == 0:
        with torch.no_grad():
            loss, accuracy = loss_and_accuracy(held_out, 200)
        losses.append(float(loss))
        print(
            f"After {step:3d} steps, new images have a loss of {loss:.2f}, and {accuracy:.0%} are classified rightly."
        )
    optimiser.zero_grad()
    loss_and_accuracy(training, 16)[0].backward()
    optimiser.step()
assert losses[-1] < losses[0] / 2
