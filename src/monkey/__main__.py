from monkey.cli import main

main()
