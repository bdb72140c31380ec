from rulebound.cli.app import main

main()
