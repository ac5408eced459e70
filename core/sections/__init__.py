"""The sections of a recipe. docs/recipes.md explains each key."""
