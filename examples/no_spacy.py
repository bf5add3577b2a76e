"""Train a classifier with torchinc alone: is a point inside the unit circle?"""

import numpy

from torchinc.api import Adam, CategoricalCrossentropy, Relu, Softmax, chain, fix_random_seed

fix_random_seed(0)
points = numpy.random.uniform(-1.3, 1.3, (2500, 2)).astype("float32")
inside = (numpy.hypot(*points.T) < 1).astype("int32")

model = chain(Relu(32), Relu(32, normalize=True), Softmax(2)).initialize(X=points[:5])
loss, optimizer = CategoricalCrossentropy(), Adam(0.005)
for _ in range(10):
    for X, labels in model.ops.multibatch(64, points[:2000], inside[:2000], shuffle=True):
        guesses, backprop = model.begin_update(X)
        backprop(loss.get_grad(guesses, labels))
        model.finish_update(optimizer)

with model.use_params(optimizer.averages):
    accuracy = (model.predict(points[2000:]).argmax(1) == inside[2000:]).mean()
print(f"Held-out accuracy: {accuracy:.3f}")
