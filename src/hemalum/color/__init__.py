"""Color methods: functions of a pixel's color alone."""
