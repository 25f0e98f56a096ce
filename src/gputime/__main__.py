from gputime.cli.main import main

main()
