"""A scikit-learn pipeline over words, in place of the neural network."""

from hatesift.core.settings import Settings


class ClassicalSettings(Settings):
    pass
