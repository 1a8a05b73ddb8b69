from envs.cli.launcher import main

main()
