from rmvit.cli import main

main()
