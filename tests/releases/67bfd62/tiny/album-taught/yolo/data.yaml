nc: 3
names: ["mug", "agrafeuse à main", "bolt"]
train: train.txt
val: val.txt
