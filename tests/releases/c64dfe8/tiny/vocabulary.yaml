mug:
  synonyms: [cup, beaker]
  descriptions: [A round cup with a handle.]
  examples:
    - {image: photos/desk.png, box: [10, 8, 50, 44]}
    - examples/mug/
bolt:
  examples:
    - {image: photos/desk.png, box: [60, 50, 74, 62]}
    - {image: photos/desk.png, box: [76, 10, 90, 22]}
stapler:
