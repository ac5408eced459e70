# Makes this folder a package, so that its fixtures end with it.
