"""The bundled recipes, the demo's sample and the starter's model-written text."""
