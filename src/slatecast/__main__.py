from slatecast.cli import main

main()
