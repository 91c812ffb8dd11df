from neurobgs.cli.main import main

raise SystemExit(main())
