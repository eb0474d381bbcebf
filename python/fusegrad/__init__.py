"""The build-time tools of fusegrad. Their interface is the command `fusegrad`."""
