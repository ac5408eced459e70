from hatesift.cli import main

main()
