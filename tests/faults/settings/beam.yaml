source:
  kind: focused_disc
  radius: 9.55 mm
  focus: 38.2 mm
  frequency: 2.25 MHz
  pressure: 150 kPa
medium:
  sound_speed: 1500
  density: 1000
  beta: 3.5
  attenuation_db_cm_mhz: 2.17e-3
  attenuation_exponent: 2
tolerance: 1 %
