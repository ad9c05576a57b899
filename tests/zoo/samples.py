"""Random data: each function gives a function from a count to the inputs and then the target."""

import torch

VOCABULARY, LENGTH, CLASSES = 53, 11, 5


def labelled(*shape):
    return lambda n: (torch.randn(n, *shape), torch.randint(CLASSES, (n,)))


def mapped(shape, target):
    return lambda n: (torch.randn(n, *shape), torch.randn(n, *target))


def segmented(channels, *space):
    return lambda n: (torch.randn(n, channels, *space), torch.randint(CLASSES, (n, *space)))


def tokens(n, length=LENGTH):
    return torch.randint(3, VOCABULARY, (n, length))


def ragged(n):
    return (torch.arange(LENGTH) < torch.randint(2, LENGTH + 1, (n, 1))).long()


def text(n):
    return tokens(n), tokens(n)


def labelled_text(n):
    return tokens(n), torch.randint(CLASSES, (n,))


def padded_text(n):
    mask = ragged(n)
    return tokens(n) * mask, mask, tokens(n).masked_fill(mask == 0, -100)


def padded_labelled_text(n):
    mask = ragged(n)
    return tokens(n) * mask, mask, torch.randint(CLASSES, (n,))


def translated(n):
    mask = ragged(n)
    return tokens(n) * mask, mask, tokens(n, 6), tokens(n, 6)


def transcribed(*shape):
    return lambda n: (torch.randn(n, *shape), tokens(n, 6), tokens(n, 6))
