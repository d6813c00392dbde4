"""Two textbook stacking results, reproduced with autostack."""

from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from autostack import AutoStackClassifier, StackClassifier, plot_decision_regions


def digits():
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        StandardScaler().fit_transform(X), y, random_state=1, test_size=0.7
    )
    members = [
        ("svm", SVC(C=16, gamma=0.125)),
        ("boosting", GradientBoostingClassifier(random_state=1)),
        ("forest", RandomForestClassifier(random_state=1)),
        ("neighbours", KNeighborsClassifier()),
    ]
    models = {
        "Random forest, 10 trees": RandomForestClassifier(10, random_state=1),
        "Random forest, 100 trees": RandomForestClassifier(random_state=1),
        "Stack of four under a forest": StackClassifier(
            members, RandomForestClassifier(random_state=1), cv=10, n_jobs=-1
        ),
        "Search, 50 trials": AutoStackClassifier(tracking=False, verbose=False),
    }
    for name, model in models.items():
        print(f"digits | {name} | {model.fit(X_train, y_train).score(X_test, y_test):.1%}")


def iris():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X = X.iloc[:, 1:3]
    members = [
        ("1-nearest neighbour", KNeighborsClassifier(1)),
        ("random forest", RandomForestClassifier(random_state=42)),
        ("naive Bayes", GaussianNB()),
    ]
    stack = StackClassifier(members, LogisticRegression(), cv=2)
    for name, model in [*members, ("their stack", stack)]:
        print(f"iris | {name} | {cross_val_score(model, X, y, cv=3).mean():.2f}")
    species = load_iris().target_names[y]
    plot_decision_regions(stack.fit(X, species), X, species).savefig("iris-regions.png", dpi=100)


if __name__ == "__main__":
    digits()
    iris()
