from solkern_command import main

main()
