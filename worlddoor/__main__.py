from worlddoor.cli import main

main()
