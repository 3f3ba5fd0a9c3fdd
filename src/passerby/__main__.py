from passerby.cli import main

raise SystemExit(main())
