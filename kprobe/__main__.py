from kprobe.cli import main

main()
