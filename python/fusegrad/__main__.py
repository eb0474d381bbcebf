from fusegrad.cli import main

raise SystemExit(main())
