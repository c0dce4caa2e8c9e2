from truemeter.cli import main

main()
