"""Whole tasks that join the other packages. Each command calls one."""
