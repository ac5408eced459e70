"""Text from users, made safe to show."""


def printable(text: str) -> str:
    """Control characters are replaced, so that nothing in it can drive a terminal."""
    return "".join(each if each.isprintable() else "\ufffd" for each in text)
