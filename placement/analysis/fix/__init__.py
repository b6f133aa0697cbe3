"""How `placement fix` tells a better partition from a worse one."""
