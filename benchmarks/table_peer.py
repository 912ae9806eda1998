"""What a user of pandas and scikit-learn would run: train DATA TARGET MODEL, or predict MODEL DATA."""

import pickle
import sys

import pandas as pd


def train(data, target, output):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.naive_bayes import CategoricalNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OrdinalEncoder

    table = pd.read_csv(data, engine="pyarrow")
    labels = table.pop(target)
    numbers = list(table.select_dtypes("number"))
    words = [name for name in table if name not in numbers]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), KBinsDiscretizer(10, encode="ordinal")), numbers),
        (make_pipeline(FunctionTransformer(pd.DataFrame.fillna, kw_args={"value": ""}), OrdinalEncoder()), words),
    )
    with open(output, "wb") as file:
        pickle.dump(make_pipeline(encoder, CategoricalNB()).fit(table, labels), file)


def predict(model, data):
    with open(model, "rb") as file:
        fitted = pickle.load(file)
    probabilities = fitted.predict_proba(pd.read_csv(data))
    answers = {"prediction": fitted.classes_[probabilities.argmax(axis=1)], "probability": probabilities.max(axis=1)}
    pd.DataFrame(answers).to_csv(sys.stdout, index=False)


{"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
