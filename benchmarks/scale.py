"""The sizes of the benchmark's slides, which are counted in square fields."""

MPP = 0.25
FIELD = 1024  # pixels a side
FIELD_MM2 = (FIELD * MPP / 1000) ** 2

SLIDE = (18, 18)  # 21 mm²
DOUBLE = (26, 26)  # 44 mm², where start-up, which has one core, counts half as much
LARGE = (39, 39)  # 100 mm²
HUGE = (44, 45)  # 2.1 gigapixels, 130 mm²
TENTH = (11, 18)
PEER_FIELDS = 12  # the slow peers are timed on the slide's first fields: each source image once
