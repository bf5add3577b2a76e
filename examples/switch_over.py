"""Switch a spaCy project over in one line.

Usage: python examples/switch_over.py

Take the `install` line out, and it prints the same annotations on stock thinc.
"""

import torchinc

torchinc.install()  # Before spaCy is imported.

import spacy  # noqa: E402
import thinc  # noqa: E402

doc = spacy.load("en_core_web_sm")("The museum opened in London on Monday.")
print("Running on", thinc.__name__)
print([(token.text, token.tag_, token.dep_) for token in doc])
print([(entity.text, entity.label_) for entity in doc.ents])
