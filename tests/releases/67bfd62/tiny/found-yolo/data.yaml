nc: 5
names: ["mug", "stapler", "bolt", "washer", "gear"]
train: train.txt
val: val.txt
