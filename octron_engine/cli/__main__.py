from octron_engine.cli import main

main()
