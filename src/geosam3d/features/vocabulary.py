"""Everyday things. A name must fit an object about as well as the best of these, or it is not that object's name."""

_WORDS = """
armchair, backpack, bag, ball, banana, basket, bed, bench, bicycle, bin, blanket, book, bookshelf, boot, bottle, bowl,
box, bread, bucket, cabinet, cable, cake, camera, can, candle, car, carpet, cat, chair, chest of drawers, chopsticks,
clock, coat, computer monitor, computer mouse, couch, cup, curtain, cushion, desk, dog, doll, door, drill, egg, fan,
figurine, floor, flower, fork, fridge, fruit, game controller, glass, glasses, guitar, hammer, hat, headphones, helmet,
jar, jug, kettle, keyboard, keys, knife, ladder, lamp, laptop, microwave, mirror, mug, napkin, oven, painting, pan,
paper, pen, person, phone, plant, plate, poster, pot, printer, radiator, remote control, robot, rock, scissors,
screwdriver, sculpture, shelf, shoe, sign, sink, skull, speaker, spoon, stairs, stool, stuffed animal, suitcase, table,
teapot, television, toilet, towel, toy, toy vehicle, tray, tree, umbrella, vase, vegetable, wall, wallet, wardrobe,
watch, window, blurry patch, shadow
"""
VOCABULARY = [" ".join(word.split()) for word in _WORDS.split(",")]
