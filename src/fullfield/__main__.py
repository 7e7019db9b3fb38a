from fullfield.cli import main

main()
