"""Starting the daemon at login or boot: one module per service manager, and `installer` to select and apply one."""
