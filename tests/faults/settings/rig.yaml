frequency: 1.16 MHz
screen: {pixel_pitch: 96.212 um, dot: 2, period: 16}
tank: {beam_to_screen: 85 mm, water_path: 190 mm, sound_speed: 1500}
camera: {distance_to_tank: 120 mm, focal_length: 28 mm, f_number: 5}
acquisition:
  limits: {amplitude: 250 mVpp, burst: 100 ms, duty_cycle: 5 %}
  drive: {amplitude: 0, burst: 86 ms}
  generator: {resource: simulated}
  trigger: {port: simulated, order: shutter_first, delay: 10 ms}
  camera: {folder: simulated, shutter_lag: 60 ms}
  shifts: 1
  repeats: 1
