stop sign:
clock:
  synonyms: [timepiece]
  examples:
    - {image: example.png, box: [275, 45, 425, 195]}
mark:
  examples:
    - {image: example.png, box: [40, 280, 65, 305]}
    - {image: example.png, box: [230, 310, 255, 335]}
    - {image: example.png, box: [400, 275, 425, 300]}
