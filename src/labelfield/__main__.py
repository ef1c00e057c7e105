from labelfield.cli import main

main()
